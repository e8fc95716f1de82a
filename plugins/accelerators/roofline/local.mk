module_LTLIBRARIES += modules/accelerator-roofline.la
modules_accelerator_roofline_la_SOURCES = plugins/accelerators/roofline/roofline.c
modules_accelerator_roofline_la_LIBADD = plugins/training/libroofline.la
