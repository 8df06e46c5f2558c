#include "broker/init/ecosystems.h"

#define SPACE "[ \t]*"
/* What lies between a key and its URL, in any of these formats. */
#define IS "[\"']?" SPACE "[=: ]" SPACE "[\"']?$"
#define UNCOMMENTED "^[^#]*$"

static const struct url_files npm_files[] = {
    {".npmrc", {"^" SPACE "(@[^:]*:)?registry" IS}, USE_NPM_REGISTRY},
    {".yarnrc", {"registry" IS}, USE_NPM_REGISTRY},
    {".yarnrc.yml", {"npmRegistryServer" IS}, USE_NPM_REGISTRY},
    {"bunfig.toml", {UNCOMMENTED, "^\\[install", "^\\["}, USE_NPM_REGISTRY},
    {"{package-lock.json,npm-shrinkwrap.json,yarn.lock}", {"resolved" IS}},
    {"pnpm-lock.yaml", {"(tarball|repo)" IS}},
    {0},
};

static const struct mirror npm_mirrors[] = {
    {"npm_config_registry", "NPM_CONFIG_REGISTRY", "~/.npmrc", {"^" SPACE "registry" IS}, ".npmrc"},
    {"YARN_NPM_REGISTRY_SERVER", NULL, "~/.yarnrc.yml", {"^npmRegistryServer" IS}, ".yarnrc.yml"},
    {NULL, NULL, "~/.npmrc", {"^" SPACE "@[^:]*:registry" IS}},
    {0},
};

#define PIP_FILES "~/.config/pip/pip.conf ~/.pip/pip.conf /etc/pip.conf"
/* A value goes on over indented lines. */
#define PIP_SETTING(name) NULL, "^" name SPACE "[=:]", "^[^ \t]"

static const struct url_files python_files[] = {
    {"{requirements*.txt,requirements*.in,requirements/*.txt,constraints.txt}", {UNCOMMENTED}},
    {"pip.conf", {PIP_SETTING("((extra[-_])?index[-_]url|find[-_]links)")}},
    {"pyproject.toml", {UNCOMMENTED, "^\\[+tool\\.(uv[].]|poetry\\.source|pdm\\.source)", "^\\["}},
    {"pyproject.toml", {"[] A-Za-z0-9]@" SPACE "$"}},
    {"uv.toml", {UNCOMMENTED}},
    {"{Pipfile,uv.lock,poetry.lock,pdm.lock}", {"(^|[ {])(url|registry)" IS}},
    {0},
};

static const struct mirror python_mirrors[] = {
    {"PIP_INDEX_URL", NULL, PIP_FILES, {PIP_SETTING("index[-_]url")}},
    {"PIP_EXTRA_INDEX_URL", NULL, PIP_FILES, {PIP_SETTING("extra[-_]index[-_]url")}},
    {"UV_INDEX_URL", NULL, "~/.config/uv/uv.toml", {"^index-url" IS}, "uv.toml"},
    {"UV_DEFAULT_INDEX"},
    {"UV_EXTRA_INDEX_URL"},
    {"UV_INDEX"},
    {NULL, NULL, "~/.config/uv/uv.toml", {"^url" IS}},
    {0},
};

#define CARGO_INDEX "(index|registry)" IS

static const struct url_files cargo_files[] = {
    {".cargo/{config.toml,config}", {CARGO_INDEX}},
    {"Cargo.toml", {"(^|[ {,])git" IS}, USE_FETCH},
    {0},
};

static const struct mirror cargo_mirrors[] = {
    {NULL, NULL, "~/.cargo/config.toml ~/.cargo/config", {CARGO_INDEX}},
    {0},
};

static const struct mirror go_mirrors[] = {
    {"GOPROXY", NULL, "~/.config/go/env", {"^GOPROXY=$"}},
    {0},
};

#define MAVEN_CENTRAL "https://repo.maven.apache.org https://repo1.maven.org"
#define XML_URL "<url>" SPACE "$"

static const struct url_files maven_files[] = {
    {"pom.xml", {XML_URL, "<(r|pluginR)epositories>", "</(r|pluginR)epositories>"}},
    {".mvn/wrapper/maven-wrapper.properties", {"Url" IS}},
    {0},
};

static const struct mirror maven_mirrors[] = {
    {NULL, NULL, "~/.m2/settings.xml", {XML_URL, "<mirrors>", "</mirrors>"}},
    {0},
};

static const struct url_files gradle_files[] = {
    {"{build,settings}.gradle{,.kts}",
     {"([uU]rl|maven|uri)[ =(]*[\"']$", "repositories", "^}|pom" SPACE "\\{"}},
    {"gradle/wrapper/gradle-wrapper.properties", {"distributionUrl" IS}},
    {0},
};

static const struct url_files ruby_files[] = {
    {"{Gemfile,gems.rb}", {"source[ :(=>]*[\"']$"}},
    {"{Gemfile.lock,gems.locked}", {"remote" IS, "^GEM", "^[A-Z]"}},
    {"{Gemfile.lock,gems.locked}", {"remote" IS, "^GIT", "^[A-Z]"}, USE_FETCH},
    {0},
};

static const struct url_files submodule_files[] = {
    {".gitmodules", {"url" IS}, USE_FETCH},
    {0},
};

/* `usual` includes the places to which a registry redirects. */
const struct ecosystem ecosystems[] = {
    {"npm", "package.json", "https://registry.npmjs.org", USE_NPM_REGISTRY, npm_files, npm_mirrors},
    {"yarn", "{yarn.lock,.yarnrc.yml,.yarnrc}", "https://registry.yarnpkg.com", USE_NPM_REGISTRY},
    {"python", "{pyproject.toml,setup.py,setup.cfg,Pipfile,requirements*.txt,requirements/*.txt}",
     "https://pypi.org https://files.pythonhosted.org", USE_DOWNLOADS, python_files,
     python_mirrors},
    {"cargo", "Cargo.toml", "https://index.crates.io https://static.crates.io", USE_DOWNLOADS,
     cargo_files, cargo_mirrors},
    {"go", "{go.mod,go.work}",
     "https://proxy.golang.org https://sum.golang.org "
     "https://storage.googleapis.com/proxy-golang-org-prod",
     .mirrors = go_mirrors},
    {"maven", "pom.xml", MAVEN_CENTRAL, USE_DOWNLOADS, maven_files, maven_mirrors},
    {"gradle", "{build,settings}.gradle{,.kts}",
     MAVEN_CENTRAL " https://plugins.gradle.org https://plugins-artifacts.gradle.org "
                   "https://dl.google.com/dl/android/maven2",
     USE_DOWNLOADS, gradle_files},
    {"gradle", "gradle/wrapper/gradle-wrapper.properties",
     "https://github.com/gradle/gradle-distributions/releases/download "
     "https://release-assets.githubusercontent.com/github-production-release-asset/696192900"},
    {"ruby", "{Gemfile,gems.rb}", "https://rubygems.org https://index.rubygems.org", USE_DOWNLOADS,
     ruby_files},
    {"git", ".gitmodules", "", USE_FETCH, submodule_files},
    {0},
};
