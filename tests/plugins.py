"""Real entry points, for a process that has the folder on its PYTHONPATH."""


def install(folder, group, name, source, attribute):
    module = f"{name}_plugin"
    (metadata := folder / f"{module}-1.0.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(f"[{group}]\n{name} = {module}:{attribute}\n")
    (folder / f"{module}.py").write_text(source)
