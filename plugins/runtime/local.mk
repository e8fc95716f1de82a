module_LTLIBRARIES += modules/runtime-tasks.la
modules_runtime_tasks_la_SOURCES = \
	plugins/runtime/arbiter.c plugins/runtime/backend.c plugins/runtime/collective_executor.c \
	plugins/runtime/completion_counts.c plugins/runtime/execution.c plugins/runtime/loaded_graph.c \
	plugins/runtime/loader.c plugins/runtime/point_to_point.c plugins/runtime/rank_usage.c \
	plugins/runtime/runtime.c plugins/runtime/schedule_compile.c plugins/runtime/send_window.c \
	plugins/runtime/stall_report.c plugins/runtime/task_scheduler.c \
	plugins/runtime/token_engine.c

tests_unit_run_SOURCES += tests/unit/test_schedule_compile.c
tests_unit_run_LDADD += \
	plugins/runtime/backend.lo plugins/runtime/completion_counts.lo plugins/runtime/execution.lo \
	plugins/runtime/schedule_compile.lo plugins/runtime/send_window.lo \
	plugins/runtime/token_engine.lo
