"""From sentences to concepts, scene graphs and claims."""
