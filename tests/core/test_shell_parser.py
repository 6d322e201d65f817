"""No shell text, however broken, makes the parser raise anything but its own error."""

import random
from contextlib import suppress

import pytest

from autoloop.core.errors import UsageError
from autoloop.core.evidence import Check
from autoloop.core.shell.parser import parse
from autoloop.core.shell.tree import ShellError
from autoloop.proof import checks

SOUND = (
    'if [ -f a ]; then echo "`ls` $(wc -l < a)"; elif ! b; then c; else d; fi',
    "for f in *.sh; do sh $f 2>&1 | grep -c x || exit 1; done",
    "case ${a:-b} in x|y) c=(1 2) ;; *) (( d += 1 )) ;; esac # note",
    "f() { cat <<-EOF > out\n\t$(a) `b`\n\tEOF\n}; ! { f; } &",
    "while [[ $a =~ b ]]; do time (diff <(a) $'b\\n') |& tee log; done",
)
PIECES = (
    *("`", "``", "$`", "\\", "'", '"', "$(", "(", ")", "((", "))", "${", "{", "}", "[[", "]]"),
    *(";", ";;", "&", "&&", "|", "!", "<", ">", "<<", "#", "==", "$", "é", "\0", "\ud800"),
    *("if ", " then ", " fi", " do ", " done", "case ", " esac", " ", "\n", "\\\n", "a"),
)


def broken_texts(count):
    """Yields sound texts in each of which a few stretches are replaced by stray pieces."""
    chance = random.Random(0)
    for _ in range(count):
        text = chance.choice(SOUND)
        for _ in range(chance.randint(1, 3)):
            start = chance.randint(0, len(text))
            end = start + chance.choice((0, 1, 5, len(text)))
            text = text[:start] + "".join(chance.choices(PIECES, k=2)) + text[end:]
        yield text


def test_broken_text_is_read_or_refused_with_a_shell_error():
    for text in broken_texts(500):
        with suppress(ShellError):
            assert parse(text).text == text


def test_broken_text_is_never_refused_unless_the_reading_is_strict():
    for text in broken_texts(500):
        assert parse(text, is_strict=False).text == text


@pytest.mark.parametrize("line", ["echo `rm", "echo $`", 'echo "`a" b', "echo `a` `b"])
def test_a_check_with_an_unclosed_backtick_is_refused_in_plain_words(tmp_path, line):
    with pytest.raises(UsageError, match="can't be read"):
        checks.validate(tmp_path, [Check(line)])
