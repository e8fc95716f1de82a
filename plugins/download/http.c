/* Downloads small files over HTTP and HTTPS with libcurl. */
#include "plugins/training/inputs/download.h"
#include <curl/curl.h>
#include <string.h>

constexpr size_t MAX_BODY_BYTES = 1 << 20;
constexpr long MAX_REDIRECTS = 5;
constexpr long CONNECT_TIMEOUT_SECONDS = 10;
constexpr long TOTAL_TIMEOUT_SECONDS = 30;

struct body {
    char *bytes;
    size_t size;
};

static size_t append_to_body(const char *bytes, size_t, size_t size, void *user)
{
    struct body *body = user;

    if (size > MAX_BODY_BYTES - body->size) {
        return 0;
    }
    memcpy(body->bytes + body->size, bytes, size);
    body->size += size;
    return size;
}

static void configure_request(CURL *curl, const char *url, const char *token, struct body *body)
{
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, MAX_REDIRECTS);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, TOTAL_TIMEOUT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "desim");
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, append_to_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, body);
    if (token) { /* libcurl drops it at a redirect to another host, port or scheme */
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token);
    }
}

static const char *http_get(ds_context *ctx, const char *url, const char *token, size_t *size,
                            ds_error *error)
{
    struct body body = {ds_alloc(ctx, MAX_BODY_BYTES + 1, 1), 0};
    CURL *curl = curl_easy_init();
    CURLcode code = CURLE_FAILED_INIT;
    long status = 0;

    if (curl) {
        configure_request(curl, url, token, &body);
        code = curl_easy_perform(curl);
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
        curl_easy_cleanup(curl);
    }
    if (code == CURLE_WRITE_ERROR) {
        ds_error_set(error, DS_BAD_INPUT, "the response exceeds the limit of 1 MiB");
    } else if (code != CURLE_OK) {
        ds_error_set(error, DS_BAD_INPUT, "%s", curl_easy_strerror(code));
    } else if (status != 200) {
        ds_error_set(error, DS_BAD_INPUT, "HTTP status %ld", status);
    }
    *size = body.size;
    return error->status == DS_OK ? body.bytes : nullptr;
}

static bool http_setup(ds_context *ctx, void *state)
{
    bool *is_initialized = state;

    *is_initialized = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
    if (!*is_initialized) {
        return ds_fail(ctx, "curl_global_init() failed");
    }
    return true;
}

static void http_release(void *state)
{
    if (*(bool *)state) {
        curl_global_cleanup();
    }
}

static const struct download_ops ops = {http_get};
static const ds_offer offers[] = {DS_OFFER("download", ops), DS_END};

DS_PLUGIN(download, http, bool, .offers = offers, .setup = http_setup, .release = http_release,
          .summary = "Fetches a model's config.json for `desim train`");
