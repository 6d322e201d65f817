import sys

from primes import count_below

print(count_below(int(sys.argv[1])))
