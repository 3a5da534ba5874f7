# Heroku reads this before each command. It does not install the package, so `pickwick` is in bin/.
export PATH="$PATH:$HOME/bin"
