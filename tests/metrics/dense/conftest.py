import pytest
from pycocoevalcap.meteor.meteor import Meteor


@pytest.fixture(scope="package")
def jar(java):
    return Meteor()
