/* The views that auditors query, which data/views.sql defines. */
#pragma once

#include "broker/history/database.h"

/* The statements that create them. */
const char *views_definition(void);

/* Gives a reader's connection its own copy of each view, in which the sessions with those seqs show
 * as killed. The copies come from this program, so a file cannot hide rows by redefining one. A
 * later call only changes the list. */
bool views_shadow(struct database *database, const int64_t *killed, size_t count,
                  struct error *err) MUST_CHECK;
