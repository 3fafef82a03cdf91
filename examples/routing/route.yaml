# docs/reference/routing.md has the command that trains route.json on questions.csv.
name: quiz
trained: route.json
cache: 10m
