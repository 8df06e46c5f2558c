#include "broker/cli/survey.h"

#include "broker/git/git.h"
#include "broker/view/layout.h"

bool survey_open(struct survey *survey, const char *folder, const struct config_flags *flags,
                 struct arena *arena, struct error *err)
{
    struct view *view = &survey->view;
    struct config *config = &survey->config;
    *view = (struct view){.workspace = &survey->workspace, .arena = arena, .is_survey = true};
    return workspace_find(&survey->workspace, folder, arena, err) &&
           config_load(config, &survey->workspace, flags, arena, err) &&
           layout_writable(view, config, err) && (survey->git = git_session_begin(view, err)) &&
           layout_readable(view, config, err) && layout_guard(view, config, err) &&
           git_session_guard(survey->git, view, &config->network, err) && layout_finish(view, err);
}

void survey_close(struct survey *survey)
{
    git_session_end(survey->git);
    view_free(&survey->view);
    config_free(&survey->config);
}
