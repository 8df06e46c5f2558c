#include "broker/audit/export/post.h"

#define CURL_DISABLE_TYPECHECK
#define ZLIB_CONST
#include <curl/curl.h>
#include <dlfcn.h>
#include <sys/param.h>
#include <zlib.h>

#include "common/version.h"

#define LIBRARY "libcurl.so.4"

enum {
    MAX_REPLY_BYTES = 4 << 20, /* as OTLP recommends */
    GZIP_WINDOW_BITS = MAX_WBITS + 16,
    ZLIB_MEMORY_LEVEL = 8,
};

#define EACH_FUNCTION(DO) \
    DO(easy_init)         \
    DO(easy_setopt)       \
    DO(easy_perform)      \
    DO(easy_getinfo)      \
    DO(easy_strerror)     \
    DO(easy_cleanup)      \
    DO(slist_append)      \
    DO(slist_free_all)

struct poster {
#define DECLARE(name) __typeof__(curl_##name) *(name);
    EACH_FUNCTION(DECLARE)
    const struct post_settings *settings;
    CURL *easy;
    struct curl_slist *headers;
    struct buffer compressed;
    struct buffer reply;
    char problem[CURL_ERROR_SIZE];
};

#define SET(option, value) (poster->easy_setopt(poster->easy, CURLOPT_##option, value) == CURLE_OK)
#define GET(item, place) poster->easy_getinfo(poster->easy, CURLINFO_##item, place)

static bool load(struct poster *poster, struct error *err)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
#define AND_FIND(name) &&(poster->name = dlsym(library, "curl_" #name))
    return (library EACH_FUNCTION(AND_FIND)) ||
           fail(err, "cannot load libcurl, which sending needs: %s", dlerror());
}

static size_t take_reply(char *bytes, size_t one, size_t size, void *context)
{
    (void)one;
    struct buffer *reply = context;
    if (reply->size + size > MAX_REPLY_BYTES)
        return 0;
    buffer_add(reply, bytes, size);
    return size;
}

static bool add_header(struct poster *poster, const char *line)
{
    struct curl_slist *longer = poster->slist_append(poster->headers, line);
    poster->headers = longer ?: poster->headers;
    return longer;
}

static bool set_headers(struct poster *poster)
{
    const struct post_settings *settings = poster->settings;
    poster->slist_free_all(take_pointer(&poster->headers));
    VEC_EACH (line, &settings->headers) {
        if (!add_header(poster, *line))
            return false;
    }
    return add_header(poster, "Expect:") &&
           (!settings->gzip || add_header(poster, "Content-Encoding: gzip")) &&
           SET(HTTPHEADER, poster->headers);
}

static bool prepare(struct poster *poster)
{
    const struct post_settings *settings = poster->settings;
    return (poster->easy = poster->easy_init()) && SET(URL, settings->url) &&
           SET(USERAGENT, "weir/" WEIR_VERSION) && SET(ACCEPT_ENCODING, "gzip") &&
           SET(WRITEFUNCTION, take_reply) && SET(WRITEDATA, &poster->reply) &&
           SET(ERRORBUFFER, poster->problem) &&
           SET(TIMEOUT_MS, (long)settings->timeout_milliseconds) && SET(TCP_KEEPALIVE, 1L) &&
           (!settings->ca || (SET(CAINFO, settings->ca) && SET(CAPATH, NULL))) &&
           (!settings->is_local || SET(NOPROXY, "*")) && SET(SSLCERT, settings->client_cert) &&
           SET(SSLKEY, settings->client_key);
}

struct poster *poster_open(const struct post_settings *settings, struct error *err)
{
    cleanup_poster struct poster *poster = allocate(sizeof *poster);
    poster->settings = settings;
    bool is_ready = load(poster, err) && (prepare(poster) || fail(err, "cannot set libcurl up"));
    return is_ready ? take_pointer(&poster) : NULL;
}

void poster_close(struct poster **address)
{
    cleanup_free struct poster *poster = take_pointer(address);
    if (!poster)
        return;
    if (poster->easy)
        poster->easy_cleanup(poster->easy);
    if (poster->headers)
        poster->slist_free_all(poster->headers);
    buffer_free(&poster->compressed);
    buffer_free(&poster->reply);
}

static bool gzip(struct span *body, struct buffer *out)
{
    z_stream stream = {.next_in = (const Bytef *)body->data, .avail_in = body->size};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, ZLIB_MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return false;
    buffer_resize(out, 0);
    stream.avail_out = deflateBound(&stream, body->size);
    stream.next_out = (Bytef *)buffer_reserve(out, stream.avail_out);
    bool is_whole = deflate(&stream, Z_FINISH) == Z_STREAM_END;
    buffer_resize(out, stream.total_out);
    deflateEnd(&stream);
    *body = buffer_span(out);
    return is_whole;
}

static enum post_result explain(struct poster *poster, CURLcode code, struct error *err)
{
    error_set(err, "%s", *poster->problem ? poster->problem : poster->easy_strerror(code));
    switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
        error_append(err, ". If a private authority signed it, name that with --ca");
        return POST_UNSUITED;
    case CURLE_WRITE_ERROR:
        error_set(err, "its answer is larger than %d MiB", MAX_REPLY_BYTES >> 20);
        return POST_UNREADABLE;
    case CURLE_BAD_CONTENT_ENCODING:
        return POST_UNREADABLE;
    case CURLE_UNSUPPORTED_PROTOCOL:
        error_append(err, ". It must speak OTLP over HTTP, usually on port 4318, and not gRPC");
        return POST_UNSUITED;
    case CURLE_URL_MALFORMAT:
    case CURLE_SSL_CERTPROBLEM:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_BAD_FUNCTION_ARGUMENT:
        return POST_UNSUITED;
    default:
        return POST_BROKEN;
    }
}

enum post_result poster_send(struct poster *poster, struct span body, struct post_reply *reply,
                             struct error *err)
{
    buffer_resize(&poster->reply, 0);
    *poster->problem = '\0';
    bool is_ready = set_headers(poster) &&
                    (!poster->settings->gzip || gzip(&body, &poster->compressed)) &&
                    SET(POSTFIELDSIZE_LARGE, (curl_off_t)body.size) && SET(POSTFIELDS, body.data);
    CURLcode code = is_ready ? poster->easy_perform(poster->easy) : CURLE_OUT_OF_MEMORY;
    *reply = (struct post_reply){.body = buffer_span(&poster->reply)};
    GET(RESPONSE_CODE, &reply->status);
    /* A server that refuses may hang up before it has read the request. */
    if (code != CURLE_OK && (reply->status < 400 || code == CURLE_WRITE_ERROR))
        return explain(poster, code, err);
    curl_off_t retry_after = 0;
    GET(RETRY_AFTER, &retry_after);
    GET(CONTENT_TYPE, &reply->type);
    reply->retry_after = MAX(retry_after, 0);
    reply->type = reply->type ?: "";
    return POST_ANSWERED;
}
