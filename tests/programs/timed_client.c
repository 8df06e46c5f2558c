/* timed_client URL CA_FILE PROXY COUNT [OPTION...]: prints the seconds that COUNT requests take.
 * If there are several, it connects first. The options are http2, fresh (a full handshake for each
 * request), parallel=N and send=BYTES. It fails unless every response is a 200. */
#include <curl/curl.h>
#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    MAX_PARALLEL = 64
};

struct work {
    const char *url, *ca_file, *proxy;
    long count, parallel, send;
    bool http2, fresh;
};

static size_t discard(const char *data, size_t size, size_t count, void *unused)
{
    (void)data, (void)unused;
    return size * count;
}

static size_t invent(char *data, size_t size, size_t count, void *counter)
{
    long *left = counter;
    size_t given = size * count < (size_t)*left ? size * count : (size_t)*left;
    memset(data, 'x', given);
    *left -= (long)given;
    return given;
}

static CURL *transfer_for(const struct work *work, long *left)
{
    CURL *transfer = curl_easy_init();
    curl_easy_setopt(transfer, CURLOPT_URL, work->url);
    curl_easy_setopt(transfer, CURLOPT_PROXY, work->proxy);
    curl_easy_setopt(transfer, CURLOPT_CAINFO, work->ca_file);
    curl_easy_setopt(transfer, CURLOPT_CAPATH, NULL);
    curl_easy_setopt(transfer, CURLOPT_HTTP_VERSION,
                     (long)(work->http2 ? CURL_HTTP_VERSION_2 : CURL_HTTP_VERSION_1_1));
    curl_easy_setopt(transfer, CURLOPT_FORBID_REUSE, (long)work->fresh);
    curl_easy_setopt(transfer, CURLOPT_SSL_SESSIONID_CACHE, 0L);
    curl_easy_setopt(transfer, CURLOPT_WRITEFUNCTION, discard);
    curl_easy_setopt(transfer, CURLOPT_PRIVATE, left);
    if (work->send) {
        curl_easy_setopt(transfer, CURLOPT_POST, 1L);
        curl_easy_setopt(transfer, CURLOPT_POSTFIELDSIZE, work->send);
        curl_easy_setopt(transfer, CURLOPT_READFUNCTION, invent);
        curl_easy_setopt(transfer, CURLOPT_READDATA, left);
    }
    return transfer;
}

static void start(CURLM *all, CURL *transfer, const struct work *work)
{
    long *left;
    curl_easy_getinfo(transfer, CURLINFO_PRIVATE, &left);
    *left = work->send;
    curl_multi_add_handle(all, transfer);
}

static CURL *next_finished(CURLM *all)
{
    int unused;
    CURLMsg *message;
    while (!(message = curl_multi_info_read(all, &unused))) {
        curl_multi_poll(all, NULL, 0, 1000, NULL);
        curl_multi_perform(all, &unused);
    }
    CURL *transfer = message->easy_handle;
    long status = 0;
    curl_easy_getinfo(transfer, CURLINFO_RESPONSE_CODE, &status);
    if (message->data.result != CURLE_OK || status != 200)
        errx(1, "status %ld: %s", status, curl_easy_strerror(message->data.result));
    curl_multi_remove_handle(all, transfer);
    return transfer;
}

static void perform(CURLM *all, CURL **transfers, const struct work *work, long count)
{
    long started = 0;
    while (started < work->parallel && started < count)
        start(all, transfers[started++], work);
    for (long finished = 0; finished < count; finished++) {
        CURL *transfer = next_finished(all);
        if (started++ < count)
            start(all, transfer, work);
    }
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static struct work work_of(char **argv)
{
    struct work work = {argv[1], argv[2], argv[3], strtol(argv[4], NULL, 10), 1};
    for (char **option = argv + 5; *option; option++) {
        if (strcmp(*option, "http2") == 0)
            work.http2 = true;
        else if (strcmp(*option, "fresh") == 0)
            work.fresh = true;
        else if (strncmp(*option, "parallel=", 9) == 0)
            work.parallel = strtol(*option + 9, NULL, 10);
        else if (strncmp(*option, "send=", 5) == 0)
            work.send = strtol(*option + 5, NULL, 10);
        else
            errx(2, "there is no option %s", *option);
    }
    if (work.parallel < 1 || work.parallel > MAX_PARALLEL)
        errx(2, "parallel must be from 1 to %d", MAX_PARALLEL);
    return work;
}

int main(int argc, char **argv)
{
    if (argc < 5)
        errx(2, "usage: timed_client URL CA_FILE PROXY COUNT [OPTION...]");
    struct work work = work_of(argv);
    static long left[MAX_PARALLEL];
    static CURL *transfers[MAX_PARALLEL];
    CURLM *all = curl_multi_init();
    for (long i = 0; i < work.parallel; i++)
        transfers[i] = transfer_for(&work, &left[i]);

    perform(all, transfers, &work, work.count > 1 ? work.parallel : 0);
    double begun = now();
    perform(all, transfers, &work, work.count);
    printf("%f\n", now() - begun);
    return 0;
}
