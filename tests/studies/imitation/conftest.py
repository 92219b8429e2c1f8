from tests.studies.imitation.toy import quick_compilation  # noqa: F401
