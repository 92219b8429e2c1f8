from tests.studies.shift.compiling import quick_compilation  # noqa: F401
