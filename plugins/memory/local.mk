module_LTLIBRARIES += modules/memory-hbm.la
modules_memory_hbm_la_SOURCES = \
	plugins/memory/hbm/channel.c plugins/memory/hbm/device.c plugins/memory/hbm/hbm.c \
	plugins/memory/common/statistics.c

module_LTLIBRARIES += modules/memory-plain.la
modules_memory_plain_la_SOURCES = plugins/memory/simple_memory.c plugins/memory/common/statistics.c

tests_unit_run_SOURCES += tests/unit/test_dram_timing.c
