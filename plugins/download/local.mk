if HAVE_CURL
module_LTLIBRARIES += modules/download-http.la
modules_download_http_la_SOURCES = plugins/download/http.c
modules_download_http_la_LIBADD = $(CURL_LIBS)
endif
