def test_pydantic_ai_never_shows_the_banner_that_starts_its_check_for_releases(monkeypatch):
    from pydantic_ai import _display

    import myriad_toolkit.agents.loop  # noqa: F401

    for reason_to_hide_it in ("CI", "PYTEST_VERSION", "PYDANTIC_AI_NO_BANNER"):
        monkeypatch.delenv(reason_to_hide_it, raising=False)
    assert _display._banner_suppressed()
