import pytest


@pytest.fixture(params=["sqlite", "postgresql"])
def variables(request, variables):
    if request.param == "sqlite":
        return variables
    return variables | {"DATABASE_URL": request.getfixturevalue("postgres").new_database()}
