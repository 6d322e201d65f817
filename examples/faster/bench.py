import random
import time

from words import commonest

dice = random.Random(1)
vocabulary = ["".join(dice.choices("abcdefghij", k=dice.randint(20, 40))) for _ in range(1000)]
text = " ".join(dice.choices(vocabulary, k=10_000))

began = time.process_time()
commonest(text, 10)
print(f"{(time.process_time() - began) * 1000:.2f} ms")
