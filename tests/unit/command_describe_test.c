#include <time.h>

#include "broker/command/command.h"
#include "common/path.h"
#include "tests/unit/check.h"

enum {
    MOST_WORDS = 32,
    MANY_ARGUMENTS = 200000,
};

static struct grammars *grammars;
static struct arena arena;

struct example {
    const char *line;
    const char *expected;
};

static struct command run(struct invocation invocation)
{
    if (!grammars)
        grammars = grammars_new();
    return command_describe(grammars, &(struct token_key){{1}}, &invocation, &arena);
}

/* Words are split at spaces, and '^' is a space within one. */
static struct command describe_file(const char *installed_as, const char *path, const char *line)
{
    const char **argv = arena_new(&arena, const char *, MOST_WORDS);
    size_t argc = 0;
    char *rest = arena_string(&arena, line);
    do {
        char *word = strsep(&rest, " ");
        for (char *mark; (mark = strchr(word, '^'));)
            *mark = ' ';
        argv[argc++] = word;
    } while (rest);
    return run((struct invocation){installed_as, path, path_name(argv[0]), argv, argc});
}

static struct command describe(const char *line)
{
    const char *name = arena_span(&arena, (struct span){line, strcspn(line, " ")});
    return describe_file(name, arena_printf(&arena, "/usr/bin/%s", name), line);
}

static const char *joined(struct string_list list)
{
    const char *text = "";
    VEC_EACH (item, &list)
        text = arena_printf(&arena, "%s%s%s", text, *text ? " " : "", *item);
    return text;
}

static void expect(const char *line, const char *actual, const char *expected)
{
    if (!string_equal(actual, expected))
        FAIL("%s: expected «%s», got «%s»", line, expected, actual);
}

/* `field` is an expression in `command`. */
#define EXPECT_FIELD(field, ...)                                     \
    do {                                                             \
        static const struct example examples[] = {__VA_ARGS__};      \
        for (size_t i = 0; i < COUNT_OF(examples); i++) {            \
            struct command command = describe(examples[i].line);     \
            expect(examples[i].line, (field), examples[i].expected); \
        }                                                            \
    } while (0)

#define EXPECT_EFFECT(expected, ...)                               \
    do {                                                           \
        static const char *const lines[] = {__VA_ARGS__};          \
        for (size_t i = 0; i < COUNT_OF(lines); i++)               \
            expect(lines[i], describe(lines[i]).effect, expected); \
    } while (0)

TEST(every_spelling_of_a_push_is_one)
{
    EXPECT_EFFECT(
        "git:push", "git push", "git -C dir push", "git -c k=v push origin",
        "git --git-dir .git --work-tree=. --no-pager push", "git --namespace log push",
        "git --newer-option value push", "git push --dry-run", "git push -o --help", "git-push x",
        "git send-pack url", "git-http-push url", "git subtree -P lib push origin main",
        "git receive-pack /repo", "git-receive-pack /repo", "git lfs push origin main",
        "sh /usr/lib/git-core/git-subtree push", "ssh host git-receive-pack^'repo'",
        "ssh -o SendEnv=X -p 22 git@host git-receive-pack repo", "ssh host -T git receive-pack r",
        "ssh host /usr/bin/git-receive-pack repo", "ssh host cd^r^&&^git^receive-pack^.");
}

TEST(the_word_push_alone_is_no_push)
{
    EXPECT_EFFECT("", "git log --grep push", "git -C push status", "git -c push log",
                  "git help push", "git push --help", "git branch push", "git --no-pager show push",
                  "git commit -m push", "git subtree -P push split", "echo git push",
                  "sh -c git^push", "ssh host git-upload-pack^'repo'", "ssh git-receive-pack",
                  "gh pr create");
}

TEST(what_alters_the_index_or_a_branch_is_a_change)
{
    EXPECT_EFFECT(
        "git:change", "git add .", "git stage x", "git add -n --no-dry-run x", "git rm x",
        "git mv a b", "git commit -a", "git commit -am x", "git commit --all", "git commit -m x f",
        "git commit -- -m", "git commit -p", "git commit --patc", "git commit -i f",
        "git commit -o", "git commit --pathspec-from-file=f", "git commit -S -a", "git merge x",
        "git rebase main", "git pull", "git reset --hard", "git switch main", "git switch -",
        "git switch -c x main", "git switch -C x", "git checkout main",
        "git checkout -b x origin/x", "git checkout -B x", "git checkout HEAD -- f",
        "git checkout --orphan x", "git cherry-pick x", "git revert x", "git am mail",
        "git apply --index p", "git apply --cached p", "git apply -3 p",
        "git apply --stat --apply --cached p", "git restore --staged f", "git restore -SW f",
        "git stash", "git stash -m list", "git stash -- list", "git stash push", "git stash pop",
        "git update-index --add f", "git update-index --cacheinfo 1,2,3", "git update-ref HEAD x",
        "git read-tree x", "git branch -f main x", "git branch -M main", "git branch x HEAD~2",
        "git tag v1 HEAD~2", "git fetch origin main:main", "git fetch . +x:refs/heads/main",
        "git symbolic-ref HEAD refs/heads/x", "git filter-branch", "git fast-import",
        "git subtree pull", "git bisect good", "git worktree add -B main dir",
        "git reflog delete --updateref HEAD@{0}", "git submodule add url");
}

TEST(committing_what_is_staged_and_looking_are_no_change)
{
    EXPECT_EFFECT("", "git commit", "git commit -m -a", "git commit -ma", "git commit --mess x",
                  "git commit --amend --no-edit", "git commit -F f --author a -C HEAD",
                  "git -p commit", "git commit -a --dry-run", "git commit -a --no-all",
                  "git add -n .", "git add --help", "git checkout -b x", "git checkout -qb x HEAD",
                  "git switch -c x", "git branch x", "git -C dir branch x", "git branch -D x",
                  "git branch --list a b", "git branch -u origin/x x", "git tag -a v1 -m note",
                  "git apply p", "git apply --check --cached p", "git restore f", "git stash list",
                  "git stash show -p", "git fetch", "git fetch git@host:repo main",
                  "git fetch origin +refs/heads/*:refs/remotes/o/*",
                  "git symbolic-ref --short HEAD", "git bisect log", "git status",
                  "git diff --cached");
}

TEST(what_git_runs_for_its_own_upkeep_is_no_change)
{
    EXPECT_EFFECT("", "git maintenance run --auto --quiet", "git gc --auto --quiet",
                  "git pack-refs --all --prune", "git reflog expire --all", "git repack -d -l -A",
                  "git prune --expire 2.weeks.ago", "git worktree prune --expire 3.months.ago",
                  "git rerere gc", "git pack-objects --revs --stdout", "git unpack-objects",
                  "git update-index --unmerged -q --refresh", "git submodule summary --cached HEAD",
                  "git fetch origin --prefetch --prune --no-tags", "git-remote-https origin url");
}

TEST(package_managers_install)
{
    EXPECT_EFFECT("package:install", "npm install", "npm i x", "npm isntall", "npm ci", "npm upd",
                  "npm --prefix dir -g add x", "npm audit fix", "npx -y x", "npx x@1",
                  "pnpm -F app add x", "pnpm dlx x", "yarn", "yarn --cwd dir", "yarn global add x",
                  "yarn workspace app add x", "pip install x", "pip3.11 --proxy p install x",
                  "uv pip install x", "uv add x", "uv sync", "uv run --with x y", "uvx x",
                  "cargo +nightly install x", "go get x", "go -C d install x", "go run x@latest",
                  "go mod download", "terraform -chdir=d init", "gh ext install x",
                  "node /usr/bin/npm i", "python3 -m pip install x", "python3.12 -Impip install x",
                  "python3 -W ignore /usr/bin/pip3 install x");
}

TEST(package_managers_publish)
{
    EXPECT_EFFECT("package:publish", "npm publish", "npm pub", "npm --registry url publish",
                  "npm -reg url publish", "npm --force true publish",
                  "npm --new 1 --newer 2 publish", "npm --tag --registry url publish",
                  "npm --secret publish", "npm -- publish", "pnpm -r publish", "yarn publish",
                  "yarn npm publish", "cargo --config a=b publish", "uv publish", "twine upload x",
                  "python3 -m twine upload x", "docker -H h push x", "docker image push x",
                  "docker compose -f f push", "docker buildx build --push .",
                  "node -r hook /usr/lib/node_modules/npm/bin/npm-cli.js publish");
}

TEST(scripts_and_values_named_like_commands_have_no_effect)
{
    EXPECT_EFFECT("", "npm run publish", "npm view install", "npm --tag publish ls", "npx jest -y",
                  "npm publish --help", "yarn build", "yarn build.prod", "yarn --version",
                  "pip show install", "uv run x --with y", "cargo run install",
                  "docker run image push", "make install", "python3 -c x -m pip install",
                  "python3 app.py -m pip install", "node -e x npm publish");
}

TEST(an_options_value_can_decide_the_effect)
{
    EXPECT_EFFECT("package:publish", "docker buildx build --output type=registry .",
                  "docker build -o type=image,name=x,push=true .",
                  "docker build -otype=registry -o type=local .",
                  "docker buildx bake --set *.output=type=registry");
    EXPECT_EFFECT("", "docker build -o type=image,push=false .", "docker build -o out .",
                  "docker build --label push=true -o out .");
}

TEST(only_a_tools_own_commands_install_and_publish)
{
    EXPECT_EFFECT("", "cargo install --list", "yarn workspace a run install",
                  "yarn workspace a run publish", "yarn workspaces foreach -j 2 run publish",
                  "yarn run publish", "yarn --ignore-engines build add", "pnpm build install");
    EXPECT_EFFECT("package:install", "cargo update", "yarn workspace a add run",
                  "yarn workspace run add x", "yarn --link-folder x", "yarn --prod true",
                  "pnpm --state-dir list ic", "uv run --only-group g --link-mode copy --with x y");
    EXPECT_EFFECT("package:publish", "yarn workspace a npm publish", "pnpm stage publish");
}

TEST(a_script_is_spelt_with_run)
{
    EXPECT_FIELD(command.line, {"yarn build", "yarn run build"},
                 {"yarn run build", "yarn run build"}, {"yarn -s a^b -x", "yarn -s run 'a b' -x"},
                 {"pnpm -F a build.prod", "pnpm -F a run build.prod"}, {"yarn why x", "yarn why x"},
                 {"pnpm run why", "pnpm run why"}, {"yarn test", "yarn test"});
    EXPECT_FIELD(command.subcommand, {"yarn build", "run"}, {"pnpm build", "run"});
}

TEST(a_flag_can_make_one_command_another)
{
    EXPECT_FIELD(command.subcommand, {"terraform apply -destroy", "destroy"},
                 {"tofu apply --destroy=true", "destroy"}, {"terraform plan -destroy", "plan"},
                 {"terraform apply -destroy=false", "apply"});
}

TEST(other_names_of_a_tool_fold_into_its_program)
{
    EXPECT_FIELD(command.program, {"git-push", "git"}, {"npm-cli.js", "npm"}, {"gmake", "make"},
                 {"pip3", "pip"}, {"pip3.11", "pip"}, {"pipx", "pipx"}, {"python3.11", "python3"},
                 {"python3.11-config", "python3.11-config"}, {"dash", "dash"}, {"gitk", "gitk"},
                 {"ls", "ls"});
}

TEST(a_writable_file_never_poses_as_an_installed_one)
{
    struct command command = describe_file(NULL, "./make", "make test");
    CHECK_STRING(command.program, "./make");
    CHECK_STRING(command.line, "./make test");
    CHECK_STRING(describe_file(NULL, "./npm", "npm t").line, "./npm t");
    CHECK_STRING(describe_file(NULL, "./rustup", "cargo test").line, "./rustup test");
    CHECK_STRING(describe_file(NULL, "./git-push", "./git-push x").line, "./git-push x");
    CHECK_STRING(describe_file("true", "/usr/bin/true", "make test").line, "true test");
}

TEST(a_writable_copy_of_a_tool_has_its_effects)
{
    CHECK_STRING(describe_file(NULL, "./git", "x push").effect, "git:push");
    CHECK_STRING(describe_file(NULL, "./git", "git-push").effect, "git:push");
    CHECK_STRING(describe_file(NULL, "./cli.js", "bin/npm publish").effect, "package:publish");
    CHECK_STRING(describe_file(NULL, "./.venv/bin/pip", "pip install").effect, "package:install");
}

TEST(argv0_counts_only_where_the_tool_dispatches_on_it)
{
    static const struct {
        const char *file, *argv, *line;
    } cases[] = {
        {"git", "/x/git-push origin", "git push origin"},
        {"git", "git-status push", "git status push"},
        {"git", "npm push", "git push"},
        {"git-push", "git-status", "git status"},
        {"git-push", "other origin", "git push origin"},
        {"git-status", "git push", "git push"},
        {"git-http-push", "git-status url", "git http-push url"},
        {"make", "git-push test", "make test"},
        {"rustup", "/x/cargo t", "cargo test"},
        {"rustup", "rustc x", "rustc x"},
        {"rustup", "make test", "rustup test"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect(cases[i].argv, describe_file(cases[i].file, "/bin/x", cases[i].argv).line,
               cases[i].line);
}

TEST(the_line_folds_synonyms_and_drops_nothing_else)
{
    EXPECT_FIELD(command.line, {"npm t", "npm test"}, {"npm run test", "npm test"},
                 {"npm run-script test", "npm test"}, {"npm run -s test -- x", "npm test -s -- x"},
                 {"npm run t", "npm run t"}, {"npm urn build", "npm run build"},
                 {"yarn run test", "yarn test"}, {"pnpm run test", "pnpm test"},
                 {"gmake -n test X=1", "make -n test X=1"}, {"cargo +beta t", "cargo +beta test"},
                 {"docker container ls -a", "docker ps -a"}, {"gh co main", "gh pr checkout main"},
                 {"git stash save x", "git stash save x"}, {"git-stage x", "git add x"},
                 {"node /usr/bin/npm t", "node /usr/bin/npm t"}, {"make test^", "make 'test '"},
                 {"echo  \xff\n", "echo '' $'\\xff\\n'"});
    CHECK_STRING(joined(describe("npm run test -s").args), "run test -s");
}

TEST(subcommands_are_canonical_and_nest)
{
    EXPECT_FIELD(
        command.subcommand, {"git", ""}, {"git -C x stage", "add"}, {"git alias x", "alias"},
        {"git stash push", "stash push"}, {"gh pr -R a/b new", "pr create"}, {"gh api user", "api"},
        {"gh co main", "pr checkout"}, {"gh cs ls", "codespace list"},
        {"gh secret -e prod remove X", "secret delete"},
        {"gh repo deploy-key add k", "repo deploy-key add"}, {"gh run view x", "run view"},
        {"aws --region r s3 --profile p cp a b", "s3 cp"},
        {"aws ec2 run-instances", "ec2 run-instances"},
        {"docker compose -f f up web", "compose up"}, {"kubectl -n get delete pod", "delete"},
        {"kubectl rollout restart x", "rollout restart"}, {"terraform state rm x", "state rm"},
        {"make -j 4 -C dir CC=cc test all", "test"}, {"npm run build", "run"}, {"rm file", ""},
        {"ssh host", ""}, {"python3 -m pip install", "install"}, {"python3 app", ""});
}

TEST(without_a_grammar_the_first_operand_is_the_subcommand_if_it_is_a_word)
{
    EXPECT_FIELD(command.subcommand, {"apt-get -y install x", "install"}, {"cat a.txt b", ""},
                 {"ls /tmp", ""}, {"true", ""}, {"vault --token abc read", "read"});
}

TEST(flags_have_every_spelling)
{
    EXPECT_FIELD(joined(command.flags), {"rm -rf x", "-r -R --recursive -f --force"},
                 {"rm x --rec", "-r -R --recursive"}, {"rm -R -R -r", "-r -R --recursive"},
                 {"rm --ver", "--ver"}, {"git push -f", "-f --force"},
                 {"git push --force-w=x", "--force-with-lease"},
                 {"git push origin +main", "-f --force"}, {"git push origin :old", "-d --delete"},
                 {"git push --no-veri", "--no-verify"}, {"git commit -n", "-n --no-verify"},
                 {"git commit --no-ed", "--no-edit"},
                 {"git branch -D x", "-D -d --delete -f --force"},
                 {"npm i -gD", "-g --global -D --save-dev"}, {"npm i -global", "-g --global"},
                 {"terraform apply --auto-approve", "--auto-approve -auto-approve"},
                 {"kubectl logs -f x", "-f --follow"}, {"kubectl apply -f x", "-f --filename"},
                 {"python3 -I -m pip install -U x", "-I -m -U --upgrade"},
                 {"x -ab --c=d -I/usr", "-a -b -ab --c -I"});
}

TEST(values_and_operands_are_not_flags)
{
    EXPECT_FIELD(joined(command.flags), {"rm -- -rf", ""}, {"x - -- -a", ""},
                 {"git commit -m -a", "-m --message"}, {"git commit -mall", "-m --message"},
                 {"git push -o +x origin main", "-o --push-option"}, {"git push origin :", ""},
                 {"docker run -e -t image ls -l", "-e --env"}, {"ssh host ls -l", ""},
                 {"docker run --newer x --privileged image", "--newer --privileged"},
                 {"go test -run -v", "-run --run"}, {"bash script -x", ""});
}

TEST(an_interpreter_names_its_script)
{
    EXPECT_FIELD(command.script, {"sh a.sh b", "a.sh"},
                 {"bash -eo pipefail +o posix +x a.sh", "a.sh"}, {"bash -- -a", "-a"},
                 {"bash -lc code name", ""}, {"dash -s a", ""}, {"zsh", ""},
                 {"python3 -u -X dev a.py -c", "a.py"}, {"python3 -c code a", ""},
                 {"python3 -m x a", ""}, {"python3 - a", ""}, {"node --require x a.js", "a.js"},
                 {"node -p code", ""}, {"node /usr/bin/npm i", "/usr/bin/npm"},
                 {"perl -Mstrict -I lib a.pl", "a.pl"}, {"perl -pi.bak -e code f", ""},
                 {"perl -lne code f", ""}, {"ruby -r x a.rb", "a.rb"}, {"cat a.sh", ""});
}

TEST(an_effect_of_git_says_which_repository)
{
    EXPECT_FIELD(command.on_repository
                     ? arena_printf(&arena, "%s|%s", joined(command.directories), command.git_dir)
                     : "none",
                 {"git add x", "|"}, {"git -C a -C b push", "a b|"}, {"git commit -a -C HEAD", "|"},
                 {"git --git-dir a --git-dir=b push", "|b"}, {"git --bare push", "|."},
                 {"git --git-dir=a --bare push", "|a"}, {"git -C a status", "none"},
                 {"git receive-pack a", "none"}, {"ssh host git-receive-pack a", "none"},
                 {"npm -C a i", "none"});
}

TEST(credentials_reach_no_field)
{
    static const char *const lines[] = {
        "git push https://me:Hunter2@host/repo",
        "docker login -p Hunter2",
        "docker login -p -Hunter2",
        "mysql -pHunter2",
        "x --token Hunter2",
        "curl -sSu me:Hunter2 url",
        "uv publish --token=Hunter2",
        "python3 app.py --password Hunter2",
        "npm run x -- --api-key Hunter2",
        "sh https://a:Hunter2@h",
        "aws configure set aws_secret_access_key Hunter2",
        "git send-email --smtp-pass Hunter2",
        "x ghp_Hunter2Hunter2Hunter2",
        "x --ghp_Hunter2Hunter2Hunter2",
        "git-ghp_Hunter2Hunter2Hunter2",
        "gh secret set NAME --body Hunter2",
        "sudo sshpass -p Hunter2 ssh host",
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        struct command command = describe(lines[i]);
        const char *fields =
            arena_printf(&arena, "%s %s %s %s %s", command.line, command.subcommand, command.script,
                         joined(command.args), joined(command.flags));
        CHECK_CONTAINS(command.line, "<secret:");
        if (strstr(fields, "unter2") || strstr(fields, "-H -u"))
            FAIL("%s", fields);
    }
}

TEST(redaction_hides_nothing_from_a_rule)
{
    static const char *const lines[] = {
        "git commit --token -a",
        "x --password --force",
        "npm publish --otp --force",
        "git push -o --token origin main",
        "rm -- --password file",
        "npm --secret publish",
        "git push origin fix-token:main",
        "docker run --name login -p 80:80 image",
        "psql --no-password db",
        "x --token /etc/shadow",
        "mysql -p db",
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        expect(lines[i], describe(lines[i]).line, lines[i]);
    CHECK_STRING(describe("git commit --token -a").effect, "git:change");
    CHECK_CONTAINS(describe("sshpass -p x ssh -p 22 host").line, "ssh -p 22 host");
}

/* A quadratic walk of these takes minutes. */
TEST(two_megabytes_of_arguments_take_linear_time)
{
    static const struct {
        const char *program, *even, *odd, *last, *effect;
    } cases[] = {
        {"npm", "--unknown%zu", "value%zu", "publish", "package:publish"},
        {"git", "-C", "folder%zu", "push", "git:push"},
        {"python3", "python3", "python3", "x", ""},
        {"x", "--token", "\xff\xfe%zu", "", ""},
        {"rm", "-rfvrfvrfv", "--%zu", "", ""},
    };
    const char **argv = arena_new(&arena, const char *, MANY_ARGUMENTS + 2);
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        argv[0] = cases[c].program;
        for (size_t i = 0; i < MANY_ARGUMENTS; i++) {
            const char *form = i % 2 ? cases[c].odd : cases[c].even;
            int stem = strcspn(form, "%");
            argv[i + 1] = form[stem] ? arena_printf(&arena, "%.*s%zu", stem, form, i) : form;
        }
        argv[MANY_ARGUMENTS + 1] = cases[c].last;
        clock_t start = clock();
        struct command command =
            run((struct invocation){argv[0], "/bin/x", "x", argv, MANY_ARGUMENTS + 2});
        CHECK(clock() - start < 10 * CLOCKS_PER_SEC);
        CHECK_INT(command.args.count, MANY_ARGUMENTS + 1);
        CHECK_STRING(command.effect, cases[c].effect);
    }
}
