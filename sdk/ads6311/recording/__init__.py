"""Raw frames in MCAP files, with all that is needed to de-glare them elsewhere. docs/recording.md has the format."""

from ads6311_core.extras import require

require("mcap", "record")
require("lz4.frame", "record")

from ads6311.recording.recorder import Recorder, Summary, record  # noqa: E402
from ads6311.recording.replay import Recording  # noqa: E402

__all__ = ["Recorder", "Recording", "Summary", "record"]
