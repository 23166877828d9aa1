"""What is known of words: stems, WordNet, paraphrases, stop words and vectors."""
