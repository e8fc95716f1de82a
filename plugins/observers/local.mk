module_LTLIBRARIES += modules/observer-profile.la
modules_observer_profile_la_SOURCES = plugins/observers/profile.c

module_LTLIBRARIES += modules/observer-trace.la
modules_observer_trace_la_SOURCES = \
	plugins/observers/trace/timeline.c plugins/observers/trace/trace.c

module_LTLIBRARIES += modules/export-schedule.la
modules_export_schedule_la_SOURCES = plugins/observers/schedule_export.c
modules_export_schedule_la_LIBADD = plugins/formats/libformats.la
