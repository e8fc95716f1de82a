module_LTLIBRARIES += modules/power-dsent.la
modules_power_dsent_la_SOURCES = \
	plugins/power/dsent.c plugins/power/common/energy_accounting.c plugins/power/common/cables.c

module_LTLIBRARIES += modules/power-table.la
modules_power_table_la_SOURCES = \
	plugins/power/table.c plugins/power/common/energy_accounting.c plugins/power/common/cables.c
