module_LTLIBRARIES += modules/workload-exchange.la
modules_workload_exchange_la_SOURCES = workloads/exchange/exchange.c
