name: Pickwick
description: Exact cherry-picks, a release-notes label gate and a release tracker, with no server
branding:
  icon: git-pull-request
  color: purple

inputs:
  token:
    description: The workflow's own token, or an App's. A person's token is refused.
    default: ${{ github.token }}
  app-slug:
    description: With an App's token, the `app-slug` that actions/create-github-app-token gives.
    default: ""
  mentions:
    description: More names that a command can start with, separated by commas.
    default: ""
  deadline:
    description: Seconds of work, after which the run fails and leaves the rest to the next.
    default: "600"

runs:
  using: composite
  # Both steps run in the Action's own folder, so they read no file of the repository.
  steps:
    - name: Install Pickwick
      shell: bash
      working-directory: ${{ github.action_path }}
      run: |
        home="$RUNNER_TEMP/pickwick"
        python3 -m pip install --quiet --disable-pip-version-check --upgrade --target "$home/uv" uv==0.13.8
        "$home/uv/bin/uv" venv --quiet --no-config --clear --python '>=3.11' "$home/venv"
        # While the packages download.
        "$home/venv/bin/python" -E -m compileall -qq -x '/(admin|cli|clone|init|sandbox)/' bot &
        # These are for the server, the sandbox and the terminal.
        spare='alembic|cffi|cryptography|graphql|procrastinate|psycopg|pydantic|pygments|pyjwt|rich|typer|uvloop'
        grep -Ev "^($spare)" requirements.txt |
          "$home/uv/bin/uv" pip install --quiet --no-config --no-deps --python "$home/venv" --requirement -
        wait
    - name: Handle the event
      shell: bash
      working-directory: ${{ github.action_path }}
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        GH_APP_SLUG: ${{ inputs.token != github.token && inputs.app-slug || '' }}
        BOT_MENTIONS: ${{ inputs.mentions }}
        DEADLINE: ${{ inputs.deadline }}
      run: exec "$RUNNER_TEMP/pickwick/venv/bin/python" -E -m bot.action "$DEADLINE"
