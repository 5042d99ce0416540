import sysconfig

from raysys.doctor.trials import missing_build_tools


def test_doctor_looks_for_what_triton_needs(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setattr(sysconfig, "get_path", lambda _: str(tmp_path))
    assert missing_build_tools() == ["a C compiler", "Python's headers"]
    for name in ("clang", "Python.h"):
        (tmp_path / name).touch(0o755)
    assert missing_build_tools() == []
    monkeypatch.setenv("CC", "another")
    assert missing_build_tools() == ["a C compiler"]
