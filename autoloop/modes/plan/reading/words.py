"""The words that plans use for a status, and those that tell two readings of an outline apart.

No task is found by a word. A status that is not here is named as unknown, and an outline that these
words leave in doubt is refused.
"""

from __future__ import annotations

import re
from enum import Enum

from autoloop.core.lazy import lazy_regex

TICKS = "xX✓✔✅☑"


def _any_of(words: str) -> re.Pattern[str]:
    """Matches any of the words. `_` stands for a space, and `*` for the rest of a word.

    Chinese, Japanese and Korean are matched within a word too.
    """
    whole: list[str] = []
    within: list[str] = []
    for word in words.replace("*", r"\w*").split():
        is_spaced = max(word) < "\u3000"
        (whole if is_spaced else within).append(word.replace("_", "[ _-]"))
    return lazy_regex("|".join([rf"\b(?:{'|'.join(whole)})\b", *within]), re.I)


# What follows on the one before it.
STAGE = _any_of(r"""
    phases? steps? stages? milestones? sprints? iterations? weeks? slices? chunks? part day
    wave track workstream pr commit fases? fasi parte semana día dia semaine teil woche часть
    день неделя etapas? [ée]tapes? pasos? passos? hitos? phasen \w*schritte? \w*steg
    meilenstein* stap stappen etap krok* tahap langkah aşama adım faz giai_đoạn bước фаз[аы]
    этап* етап* шаг* крок* 阶段 階段 步骤 里程碑 步$ 段階 フェーズ ステップ 단계""")
# A stage that may as well be a chapter of a document.
PART = _any_of("part parte teil часть")
TASK = _any_of("""
    tasks? to_?dos? backlog progress roadmap tareas? tarefas? tâches? aufgaben? taken taak
    attività zadani[ae] tugas görev* задач* завдання 任务 任務 待办 待完成 进度 タスク 진행
    작업 태스크""")
# A heading over the work, where it does not name the work's parts.
WORK = _any_of("""
    impl[eé]ment* plan plano changes work approach execution order fix fixes strategy migration
    next cambios mudanças umsetzung änderungen план реализаци* 实施 实现 计划 改动 実装 計画
    구현 계획""")
LATER = _any_of("next pr[óo]xim* siguientes? prochain* nächste* следующ* 下一 次の 다음")
# A phase that is not for now.
PUT_OFF = _any_of("""
    future later optional stretch deferred blocked postponed skipped cancell?ed out_of_scope
    futur[oae]? opcional optionnel* zukunft* опционально будущ* 可选 未来 将来 향후""")
# These two set work aside as a whole name. "Later", "Ideas", "Cancelled" and "Rollback" are not
# here, since each may as well name a thing to build.
_NOT_NOW = _any_of(r"""
    out_of_scope non_?goals? not_(?:doing|planned|now|in_scope) deferred postponed blocked on_hold
    (?:won['’]?t|will_not)_(?:do|fix|have|implement) future_(?:work|enhancements?|improvements)
    someday icebox fuera_de_alcance fora_do_escopo hors_périmètre 范围外 対象外 スコープ外""")
_REPRODUCTION = _any_of(r"""
    (?:steps_|how_)?to_reproduce(?:_the_(?:bug|issue|problem|behaviou?r))? repro(?:duction)?_steps
    pasos_para_reproducir passos_para_reproduzir étapes_pour_reproduire schritte_zu[rm]_reprodu\w+
    шаги_(?:для_)?воспроизведения 复现步骤 重现步骤 再現手順""")
_NOT_NOW_NAME = lazy_regex(
    rf"(?:explicitly )?(?:{_NOT_NOW.pattern})(?: (?:for|to) (?:now|mvp|this \w+|\w* ?\d[\d.]*))?",
    re.I,
)
_CLOSING_BRACKET = lazy_regex(r"(?<!\w)[(\[]([^()\[\]]+)[)\]][*_.:\s]*$")
# What a bug report has, and a plan has not.
SYMPTOM = _any_of("(?:actual|observed)_(?:behaviou?r|results?) what_happened")
# What is beside the tasks, unless its numbered sections are most of the plan.
SUBJECT = _any_of("design issues? problems? problemas? probl[eè]mes? проблем* 问题 問題 문제")
LEGEND = _any_of("legend[ae]? l[ée]gende leyenda легенда 图例 圖例 凡例 범례")
# What says when a goal is met, wherever it stands.
CRITERIA = _any_of(r"""
    (?:acceptance|success|completion|exit)_criteria definition_of_done done_when
    (?:acceptance|criteria)(?=\W*$) crit[eéè]r(?:ios?|es?|i)_d* \w*kriterien критери* 验收标准
    驗收標準 成功标准 完成标准 完了条件 完了チェック 受け入れ 成功基準
    완료.?(?:조건|기준) 성공.?기준""")
# What says how to verify a section.
CHECKS = _any_of("""
    v[eé]rif* valida* accept* acei* crit[eéè]r* checkpoint confirm success dod prüfung провер*
    验证 验收 検証 確認 검증""")
TESTING = _any_of("tests? testing pruebas testes тест* 测试 テスト 테스트")
CHECKLIST = _any_of("checklist чек_лист チェックリスト 체크리스트")
# What a plan says beside its tasks.
ASIDE = _any_of(r"""
    overview summary goals? objectives? background context problems? current requirements?
    prerequisites? architecture design decisions? principles? flows? options? alternatives?
    risks? issues? challenges? considerations? edge_cases questions? q notes? metrics benefits
    examples? scenarios? usage references? appendix future out_of_scope rollback objetivos?
    objectifs? contexto? resum[eo]n? arqui?tec?tura riesgos? riscos? risques? risiken ziele?
    futur[oa]s? decis[iõ]* цел[ьи] риск* архитектура обзор 概述 目标 背景 架构 风险 问题 需求
    原则 原因 前提 要件 概要 目的 リスク 개요 목표 위험 사전""")
STATUS = _any_of("""
    status state done estado estatus statut état stato situação stand durum статус состояние
    стан 状态 狀態 状態 状況 ステータス 상태""")
NEEDS = _any_of("depend* dépend* deps blocked_by abhängig* завис* 依赖 依存 의존")

# The statuses that mean done. The first few are fit to be written as a tick.
DONE = _any_of("""
    done completed? pass(?:ed|ing)? finished implemented shipped merged resolved fixed verified
    hech[oa] complet(?:ad|at)?[oa] terminad[oa] finalizad[oa] implementad[oa] conclu[ií]d[oa]
    feit[oa] fait terminée? complétée? livrée? erledigt fertig abgeschlossen umgesetzt fatto
    klaar afgerond gotowe zrobione selesai tamamlandı hoàn_thành готово? выполн(?:ен|ил)[оа]?
    заверш[её]н[оа]? сделано виконано 已?完成 已实现 完了 実装済み? 済み? 완료""")
# Nobody wants these run either.
_DROPPED = _any_of("""
    true yes closed cancell?ed skipped won['’]?t_?(?:fix|do) out_of_scope dropped cancelad[oa]
    已取消""")
_HELD = _any_of("(?:in_|under_|needs_)?review blocked deferred on_hold postponed bloquead[oa]")
_OPEN = _any_of("""
    pending to_?do open new not planned ready next backlog draft in_progress wip doing started
    active partial* fail* false no none queued proposed incomplete pendiente pendente
    planejad[oa] en_curso em_andamento en_progreso à_faire en_cours offen geplant не в_работе
    待 未 进行中 進行中 대기 예정 진행 미완""")
_A_STATUS = lazy_regex("|".join(known.pattern for known in (_OPEN, _HELD, _DROPPED, DONE)), re.I)


class State(Enum):
    OPEN = "open"
    DONE = "done"
    # It is open, and the plan does not want it run now.
    HELD = "held"
    UNKNOWN = "unknown"


def state_of(status: str) -> State:
    """Returns what a status such as "✅ Shipped in 1.2" means, by its first word or its sign."""
    sign, words = split_sign(status)
    if re.fullmatch(r"ready\W*", words, re.I):
        return State.UNKNOWN  # ready to be begun in some plans, and finished in others
    for known, state in ((_OPEN, State.OPEN), (_HELD, State.HELD), (_DROPPED, State.DONE)):
        if known.match(words.replace("_", " ")):
            return state
    if (
        DONE.match(words)
        or re.search(r"[✓✔✅☑]|\[[xX]\]", sign)
        or (words or sign) in ("x", "X", "🟢")
    ):
        return State.DONE
    is_waiting = re.search(r"[⬜⏳🔲☐🚧🔄🟡❌⚪🔴📋🔜]|\[.\]", sign)
    is_empty = not words and sign.strip("–— ").isascii()
    return State.OPEN if is_waiting or is_empty else State.UNKNOWN


def aside_in_name(name: str) -> str:
    """Returns a name if the whole of it sets aside what stands under it, or else ""."""
    bare = re.search(r"[^\W\d_](?:.*[^\W_])?", _CLOSING_BRACKET.sub("", name))
    whole = bare[0] if bare else ""  # without the number, signs and markup around it
    return whole if _NOT_NOW_NAME.fullmatch(whole) or _REPRODUCTION.fullmatch(whole) else ""


def put_off_in_title(title: str) -> str:
    """Returns the words of a closing bracket that puts a title off. A reason may follow a dash."""
    bracket = _CLOSING_BRACKET.search(title)
    said = re.split(" [–—-] ", bracket[1])[0].strip("*_ ") if bracket else ""
    return said if _NOT_NOW_NAME.fullmatch(said) else ""


def is_only_a_status(text: str) -> bool:
    """Whether a text is a status such as "= Not started", with at most a note set apart."""
    name = re.split(r"\s[(\[–—-]|[:：·|,]", split_sign(text)[1][:100])[0]
    rest = _A_STATUS.sub("", name)
    return rest != name and not re.search(r"\w", rest)


def split_sign(text: str) -> tuple[str, str]:
    """Returns the symbols and markup that a text starts with, and the rest."""
    found = re.match(r"(?:\[[xX]\]|[\W_])*", text)
    assert found
    return found[0], text[found.end() :]
