/* How the finder looks for a selection: the index narrows it down to a few records, and SQL on the
 * view `actions` has the last word on those. */
#pragma once

#include "broker/audit/finder.h"
#include "broker/history/index/index.h"

/* Its parameters are the first and last ids, and the page's parent. */
const char *pursuit_sql(const struct selection *selection, struct page page, struct arena *arena);

struct pursuit {
    struct index_search search;
    const struct probe *probe;
    struct seq_range *ranges; /* that are yet to be searched: in order, and apart */
    size_t range_count;
};

/* `page.before` is set. The pursuit lives in `arena`, and must not be moved. */
bool pursuit_start(struct pursuit *pursuit, struct database *database,
                   const struct selection *selection, struct page page, struct arena *arena,
                   struct error *err) MUST_CHECK;
/* The next records that may match, or none at the end. */
bool pursuit_next(struct pursuit *pursuit, struct seq_range *found, struct error *err) MUST_CHECK;
