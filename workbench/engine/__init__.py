"""The transactions: put, deploy, bind, claim and complete."""
