from words import commonest

assert commonest("The cat, the hat. THE end, cat!", 2) == ["the", "cat"]
assert commonest("pear fig apple", 2) == ["apple", "fig"]
