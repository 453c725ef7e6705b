"""`cachegap advise`."""

from contextlib import suppress
from pathlib import Path

from cachegap import advice, wording
from cachegap.errors import TooLittleData
from cachegap.reports import output
from cachegap.study import Study
from cachegap.table import Data


def show(data: Data, price_file: Path | None, resamples: int, as_json: bool) -> None:
    study = Study(data, price_file)
    result = advice.advise(study.replay, resamples)
    estimate = None
    if study.has_tokens:
        with suppress(TooLittleData):
            estimate = study.compaction
    notes = wording.advice_notes(study)
    if as_json:
        report = {
            name: getattr(result, name) for name in ("actual", "oracle", "recommended", "change", "candidate")
        }
        report |= {
            "policies": result.policies.to_dict("records"),
            "what_if": result.what_if.to_dict("records"),
        }
        report |= {"saved": result.saved, "verdicts": result.verdicts, "notes": notes}
        report["compaction"] = estimate and vars(estimate) | {"size": estimate.model.best_size}
        output.as_json(
            report
            | {
                "equal_turn_model": not study.has_tokens,
                "skipped_lines": data.skipped_lines,
                "synthetic": data.synthetic,
            }
        )
        return
    output.say(result.saved)
    for verdict in result.verdicts:
        print()
        output.say(" ".join(verdict.sentences))
        for setting in verdict.settings:
            print(f"\n  {setting}")
    output.table(wording.policy_table(result), 2)
    output.say(
        wording.oracle_sentence(result),
        *([wording.compaction_sentence(estimate)] if estimate else []),
        *notes,
    )
    output.notes(data)
