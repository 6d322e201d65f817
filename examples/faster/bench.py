import random
import time

from words import commonest

dice = random.Random(1)
vocabulary = ["".join(dice.choices("abcdefghij", k=dice.randint(20, 40))) for _ in range(200)]
text = " ".join(dice.choices(vocabulary, k=20_000))

began = time.perf_counter()
commonest(text, 10)
print(f"{(time.perf_counter() - began) * 1000:.2f} ms")
