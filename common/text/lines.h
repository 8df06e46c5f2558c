/* Cuts a stream into lines, keeping only the ends of one that is too long. */
#pragma once

#include "common/queue.h"

/* All zeroes but the limit is the start. */
struct lines {
    size_t limit;
    struct queue waiting; /* add to it what comes */
    size_t searched;
    size_t given;        /* of `waiting`, by the last call */
    struct buffer start; /* of a line that is past the limit */
    bool skipping;
};

struct line {
    struct span text;  /* without its LF. Of one that is too long, its end */
    struct span start; /* empty unless it is too long */
};

/* As read(2). */
ssize_t lines_fill(struct lines *lines, int fd);
/* The line lasts until the next call. With `ended`, the last needs no LF. */
bool lines_next(struct lines *lines, bool ended, struct line *line);
void lines_free(struct lines *lines);
