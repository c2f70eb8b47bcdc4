"""Using a model: scoring, enrolment, verification and calibration."""
