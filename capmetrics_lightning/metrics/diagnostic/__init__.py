"""Properties of captions that need no references. They show a reward being gamed."""
