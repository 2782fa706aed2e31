-- Members and their tiers. Idempotent by an optimistic version: a change names the version that it
-- is based on. A repeat finds that its own change has that place, and anyone else gets a conflict.

local saga = require "saga"

local LATEST = "select version, tier from change where member = ? order by version desc"

return saga.participant "members" {
  barrier = false,
  schema = [[
    create table change (member text, version integer, tier text not null, author text, primary key (member, version));
    insert into change values ('alice', 1, 'basic', null), ('bob', 1, 'basic', null);
  ]],
  state = function(db)
    return db:rows "select member, tier, max(version) as version from change group by member"
  end,

  ["GET /members"] = function(request, db)
    return db:row(LATEST, request.query.name)
      or saga.reject("unknown_member", "there is no such member")
  end,

  ["POST /changes"] = function(request, db)
    local change = request.body
    local version = change.based_on + 1
    db:run(
      "insert into change values (?, ?, ?, ?) on conflict do nothing",
      change.member,
      version,
      change.tier,
      change.author
    )
    local holder =
      db:row("select author from change where member = ? and version = ?", change.member, version)
    if holder.author ~= change.author then saga.conflict "someone else has changed this member" end
    return { version = version }
  end,
}
