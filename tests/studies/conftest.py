import pytest


@pytest.fixture(scope="session")
def dense():
    """Ratings as a matrix of user codes by item codes, with NaN where there is none."""

    def make(ratings):
        frame = ratings.to_frame().pivot(index="user", columns="item", values="rating")
        return frame.reindex(ratings.users, columns=ratings.items).to_numpy()

    return make
