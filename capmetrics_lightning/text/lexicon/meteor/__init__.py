"""The language resources of Meteor 1.5, read as data."""
