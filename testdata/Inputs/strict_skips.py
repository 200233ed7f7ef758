"""A test format for lit that fails a test which is skipped for an unexpected reason.

lit sends the format to its worker processes, so the class needs a module of its own.
"""

from typing import Any

import lit.formats
import lit.Test


class StrictSkips(lit.formats.ShTest):  # type: ignore[misc]  # lit has no annotations.
    def __init__(self, may_lack: list[str]) -> None:
        super().__init__(execute_external=True)
        self.may_lack = set(may_lack)

    def execute(self, test: Any, lit_config: Any) -> Any:
        result = super().execute(test, lit_config)
        if result.code != lit.Test.UNSUPPORTED:
            return result
        excused = self.may_lack.union(test.config.available_features)
        if missing := test.getMissingRequiredFeaturesFromList(excused):
            return lit.Test.Result(lit.Test.FAIL, f"Unexpected skip: no {', '.join(missing)}")
        return result
