"""One ``Encoder`` class for each frozen model. Those that name the same model hold one ``SharedModel``."""
