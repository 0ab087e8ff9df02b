"""Ground truth for real footage: calibrate a camera, then register its frames to a poster."""

from evreef_data.errors import require_extra

require_extra("cv2", "footage", "Labelling real footage")
