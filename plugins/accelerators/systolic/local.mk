module_LTLIBRARIES += modules/accelerator-systolic.la
modules_accelerator_systolic_la_SOURCES = \
	plugins/accelerators/systolic/accounting.c plugins/accelerators/systolic/array.c \
	plugins/accelerators/systolic/config.c plugins/accelerators/systolic/double_buffering.c \
	plugins/accelerators/systolic/reuse.c plugins/accelerators/systolic/sram_simulation.c \
	plugins/accelerators/systolic/systolic.c plugins/accelerators/systolic/work_cost.c
modules_accelerator_systolic_la_LIBADD = $(INIH_LIBS)
