import unittest

from slug import slug


class SlugTest(unittest.TestCase):
    def test_words_are_joined_in_lower_case(self):
        assert slug("Hello World") == "hello-world"

    def test_punctuation_is_dropped(self):
        assert slug("  Done, at last! ") == "done-at-last"


if __name__ == "__main__":
    unittest.main()
