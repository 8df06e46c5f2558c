/* Writes a listing's entries: as JSON, as one whole line each, or laid out for a terminal. */
#pragma once

#include "broker/audit/shelf/shelf.h"
#include "broker/cli/log/listing/entry.h"
#include "broker/cli/log/screen.h"

/* Set the first four members. */
struct printer {
    const struct shelf *shelf;
    struct screen screen;
    bool as_json;
    bool wraps; /* what is too long for the terminal, and does not cut it */

    int64_t rows;
    size_t id_width;       /* grows to the widest so far */
    struct buffer heading; /* the latest */
};

/* Where an entry stands in a tree. */
struct branch {
    const char *lines;  /* what is drawn before its summary */
    const char *beside; /* and before the further lines of that */
    size_t depth;
    bool is_context; /* it is shown only for what it led to */
};

/* `branch` is NULL outside a tree. */
bool printer_add(struct printer *printer, const struct log_entry *entry,
                 const struct branch *branch, struct error *err) MUST_CHECK;
bool printer_flush(struct error *err) MUST_CHECK;
void printer_free(struct printer *printer);
#define cleanup_printer CLEANUP(printer_free)
