/* The files of a session that is planned and never started, to tell what its sandbox would have. */
#pragma once

#include "broker/view/explain.h"

struct survey {
    struct workspace workspace;
    struct config config;
    struct view view;
    struct git_session *git;
};

/* `survey` is all zeroes, and `folder` is --workspace or NULL. Close it even if this fails. */
bool survey_open(struct survey *survey, const char *folder, const struct config_flags *flags,
                 struct arena *arena, struct error *err) MUST_CHECK;
void survey_close(struct survey *survey);
#define cleanup_survey CLEANUP(survey_close)
