from docs.generate import PAGES

for path, page in PAGES.items():
    path.write_text(page(), "utf-8")
