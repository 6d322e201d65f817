def words_in(text):
    words, word = [], ""
    for letter in text.lower() + " ":
        if "a" <= letter <= "z":
            word += letter
        elif word:
            words.append(word)
            word = ""
    return words


def commonest(text, count):
    """The most frequent words. Those that are as frequent go by the alphabet."""
    words = words_in(text)
    counts = {word: words.count(word) for word in set(words)}
    return sorted(counts, key=lambda word: (-counts[word], word))[:count]
