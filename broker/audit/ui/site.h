/* Turns the bytes of one request into those of its response. Each connection has one request. */
#pragma once

#include "broker/audit/ui/door.h"
#include "broker/audit/ui/page.h"
#include "broker/audit/ui/routes.h"

struct site {
    struct served_history history;
    struct door door;
    struct page_parts page;
};

/* All zeroes is one of which nothing has come. */
struct visit {
    struct buffer input;
    size_t searched;
    size_t head_size; /* or 0 until the head is whole */
    struct request request;
    struct arena arena;
    struct buffer output;
};

enum visit_need {
    NEEDS_INPUT,
    NEEDS_HISTORY, /* it is whole and has the token, so site_work is next */
    NEEDS_NOTHING, /* its output is ready */
};

/* After each addition to the input. It is quick, and never opens the history. */
enum visit_need site_receive(struct site *site, struct visit *visit, int connection);
/* These two set the output. */
void site_work(const struct site *site, struct visit *visit);
void visit_refuse(struct visit *visit, int status, const char *message);

void visit_free(struct visit *visit);
