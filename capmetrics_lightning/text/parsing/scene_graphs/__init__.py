"""From a caption to the objects, attributes and relations that it asserts."""
