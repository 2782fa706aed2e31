-- The receiver of a transactional message. The barrier makes a repeated delivery count once.

local saga = require "saga"

return saga.participant "bonuses" {
  schema = [[ create table bonus (member text primary key, points integer not null); ]],
  state = function(db) return db:rows "select * from bonus order by member" end,

  ["POST /points"] = function(request, db)
    db:run(
      "insert into bonus values (?1, ?2) on conflict do update set points = points + ?2",
      request.body.member,
      request.body.points
    )
  end,
}
