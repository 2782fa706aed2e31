-- What gets installed, used from outside the checkout and without root.

local process = require "spec.support.process"
local uv = require "luv"

local NOBODY = "65534"

local function must(program, words)
  local child = process.run(program, words)
  assert(child.status == 0, child.out .. child.err)
  return child.out, child.err
end

local function as_user(home, script, prefix)
  local words = {
    "env",
    "HOME=" .. home,
    "PATH=" .. prefix .. "/bin:" .. os.getenv "PATH",
    "bash",
    "-ec",
    script,
    cwd = home,
  }
  if uv.getuid() ~= 0 then return must("env", words) end
  must("chown", { "-R", NOBODY, home })
  for _, flag in ipairs { "--clear-groups", "--regid=" .. NOBODY, "--reuid=" .. NOBODY } do
    table.insert(words, 1, flag)
  end
  return must("setpriv", words)
end

local function assert_new_project_works(home, prefix)
  local printed = as_user(
    home,
    [[skald init shop; cd shop; skald run order.lua --input @inputs/order.json
      skald verify order.lua; skald test; skald check .]],
    prefix
  )
  assert.matches("completed.*2 successes / 0 failures", printed)
  local annotations = prefix .. "/share/skald/lua"
  assert.matches(annotations, must("cat", { home .. "/shop/.luarc.json" }), 1, true)
  assert.truthy(uv.fs_stat(annotations .. "/saga/init.lua"))
end

describe("Skald", function()
  after_each(process.clean_up)

  it("installs from a clone, as an ordinary user, and without libpq #no_asan", function()
    local home = process.folder().path
    must("git", { "clone", "--quiet", "file://" .. process.ROOT, home .. "/skald" })
    as_user(
      home,
      [[make -sj2 -C skald install CFLAGS=-O0 POSTGRES= PREFIX="$HOME/local"; rm -rf skald]],
      home .. "/local"
    )
    assert_new_project_works(home, home .. "/local")
    local refused =
      process.run(home .. "/local/bin/skald", { "runs", "--db=postgres://127.0.0.1/x" })
    assert.matches("built without libpq", refused.err)
  end)

  it("makes a package, with a manual, completions and a unit #no_asan", function()
    local home = process.folder().path
    must("sh", { "interp/package/deb.sh", process.SKALD, home })
    local depends = as_user(home, "dpkg-deb -x *.deb root; dpkg-deb -f *.deb Depends", "")
    assert.matches("libsqlite3%-0", depends)
    local prefix = home .. "/root/usr"
    assert_new_project_works(home, prefix)

    local manual, warnings =
      as_user(home, "zcat root/usr/share/man/man1/skald.1.gz | groff -ww -man -Tascii -P-cbou", "")
    assert.same({ "", "--older-than" }, { warnings, manual:match "%-%-older%-than" })
    local completed = as_user(
      home,
      [[. root/usr/share/bash-completion/completions/skald
        COMP_WORDS=(skald runs --fol); COMP_CWORD=2; $(complete -p skald | grep -o '_[a-z_]*') || true
        echo "${COMPREPLY[@]}"]],
      prefix
    )
    assert.equal("--follow\n", completed)
    assert.matches(
      "\nExecStart=/usr/bin/skald serve",
      must("cat", { prefix .. "/lib/systemd/system/skald.service" })
    )
  end)

  it("writes no new project over a file", function()
    local folder = process.folder { ["order.lua"] = "mine" }
    assert.matches("order.lua exists, so nothing was written", folder:skald({ "init", "." }).err)
    assert.same({ "order.lua", "mine" }, { folder:list(), folder:read "order.lua" })
  end)
end)
