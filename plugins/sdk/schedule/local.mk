libdesim_sdk_la_SOURCES += \
	plugins/sdk/schedule/builder.c plugins/sdk/schedule/pieces.c plugins/sdk/schedule/plan.c \
	plugins/sdk/schedule/stages.c plugins/sdk/schedule/transform.c plugins/sdk/schedule/trees.c \
	plugins/sdk/schedule/verify.c plugins/sdk/schedule/verify_deadlock.c \
	plugins/sdk/schedule/verify_diagnostics.c
tests_unit_run_SOURCES += tests/unit/test_schedule_builder.c tests/unit/test_verifier.c
